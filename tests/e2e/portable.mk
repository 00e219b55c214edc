# Before the tests, whose timing its build would upset.
test-e2e: portable
