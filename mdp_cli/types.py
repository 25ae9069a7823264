"""Array types."""

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Index = NDArray[np.integer]
Mask = NDArray[np.bool_]
