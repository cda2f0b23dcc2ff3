import sys

from option_zoo.base.errors import OptionZooError, printable
from option_zoo.hardware.command import main

if __name__ == "__main__":
    try:
        main(sys.argv[1:], "python -m option_zoo.hardware")
    except OptionZooError as error:
        sys.exit(f"Error: {printable(error)}")
    except KeyboardInterrupt:
        sys.exit(130)
