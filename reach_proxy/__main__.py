from reach_proxy.cli import main

main()
