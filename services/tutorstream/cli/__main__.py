from tutorstream.cli import main

main()
