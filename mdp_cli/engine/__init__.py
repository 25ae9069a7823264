"""Arrays only: Bellman kernels, linear solves, graph analysis and bounds. It always maximises."""
