"""Parts that engines and analyses share: proposals, kernels, optimisation, ladders, quasi-random points, MBAR."""
