"""The PyTorch parts that jobs share. Its modules need the `neural` extra."""
