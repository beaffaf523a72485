"""The two promises: what a release documented keeps working, and what it stored keeps opening.

`releases/` has a record of each release, which `record.py` made with that release. The records
never change, and these tests use nothing of Skerry but what its users can.
"""
