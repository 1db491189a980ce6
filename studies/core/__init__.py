"""What every other part needs: rights, errors, storage, the audit trail, diagnoses, and studies with their sites."""
