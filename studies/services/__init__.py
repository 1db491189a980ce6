"""Everything that changes a study. A page, the admin, the API and a command all call the same function here.

A service takes keyword arguments, checks the user's right, validates, and writes and audits in one transaction.
"""
