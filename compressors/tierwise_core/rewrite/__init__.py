"""Making a new view: `grading` gives each step a tier, `assembling` writes it, and `fitting` tries until it fits."""
