"""Following faces through footage, grouping their tracks into people, and storing both.

A tracklet is one face as the tracker follows it, frame by frame, within a shot. A track is a
finished tracklet, or a range of one where the face becomes someone else's.
"""
