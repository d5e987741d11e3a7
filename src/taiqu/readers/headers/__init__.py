"""What headers and the words in cells mean. Only whole terms match."""
