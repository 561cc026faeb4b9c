"""`monitor`: runs suites on an interval, and keeps the uptime and the incidents of each test."""
