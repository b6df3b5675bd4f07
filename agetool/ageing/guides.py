def guided(edit, subject, plan, layout):
    return edit
