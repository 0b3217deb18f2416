from bayes_est.cli import run

run()
