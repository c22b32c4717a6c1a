import sys

from vosflow.cli import main

sys.exit(main())
