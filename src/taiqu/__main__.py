from taiqu.cli import main

main()
