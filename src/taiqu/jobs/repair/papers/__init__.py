"""RU-Net, IMVMDMC, and the methods that their papers compare with."""
