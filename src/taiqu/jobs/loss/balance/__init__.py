"""Supply, sales, loss rates and classes."""
