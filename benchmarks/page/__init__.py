"""Does every view of the web page open at once on a job of a million rows?"""
