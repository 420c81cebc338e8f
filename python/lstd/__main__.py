import sys

from lstd.cli import main

sys.exit(main())
