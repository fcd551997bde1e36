from bellmark.cli import main

main()
