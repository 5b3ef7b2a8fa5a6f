"""Run the command line as `python -m shieldc`."""

from shieldc.cli import main

if __name__ == "__main__":
    main()
