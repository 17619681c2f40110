"""Shape ranges: their syntax, the constraints that a graph puts on them, and the solver."""
