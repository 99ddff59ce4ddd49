"""Making a new view. `fitting` tries sizes, `grading` makes each, and the rest keep it valid."""
