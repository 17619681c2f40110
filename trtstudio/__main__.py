from trtstudio.cli.main import main

raise SystemExit(main())
