"""How much of a step is kept at each age. The same input always gives the same bytes."""
