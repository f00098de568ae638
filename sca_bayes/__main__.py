import sys

from sca_bayes.cli import main

sys.exit(main())
