"""Array types."""

from typing import TypeVar

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Index = NDArray[np.integer]
Mask = NDArray[np.bool_]
Scalar = TypeVar("Scalar", bound=np.generic)
