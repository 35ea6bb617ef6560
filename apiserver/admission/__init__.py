"""Admission: rules that may amend or refuse a write, beyond what its kind's validation sees."""
