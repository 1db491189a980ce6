"""Withdrawal, backups, and checking the stored files."""
