from longrun.cli import main

main()
