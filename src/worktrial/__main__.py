from worktrial.cli.app import main

main()
