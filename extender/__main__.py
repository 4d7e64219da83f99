from extender.cli.app import main

main()
