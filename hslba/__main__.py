from hslba.cli import main

raise SystemExit(main())
