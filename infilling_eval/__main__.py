"""`python -m infilling_eval` is `fim-eval`."""

from infilling_eval._cli.main import main

if __name__ == "__main__":
    main()
