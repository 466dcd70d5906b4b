"""What the workers and the audit agree on."""

# Each job's steps in order, and whether they are repeatable. The pages share the job's time.
PAGES = [f"page-{number}" for number in range(4)]
STEPS = {"look": True, "charge": False, **dict.fromkeys(PAGES, True), "mail": False, "tidy": True}
