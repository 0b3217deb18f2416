from bayes_est.cli import main

main()
