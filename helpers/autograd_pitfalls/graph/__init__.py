"""From an autograd graph to plain data. Nothing here draws."""
