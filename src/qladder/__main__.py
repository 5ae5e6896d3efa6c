from qladder.cli import main

main()
