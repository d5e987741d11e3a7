"""The differential RBF network, and the methods that its paper compares with."""
