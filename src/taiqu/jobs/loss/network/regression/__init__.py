"""An area's loss as a regression on its meters' readings and on terms for the technical loss."""
