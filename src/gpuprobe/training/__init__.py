"""What measuring a training job needs, whichever trainer runs it."""
