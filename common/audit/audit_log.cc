namespace insitu {}
