from goldseam.cli.start import main

main()
