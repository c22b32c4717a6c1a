"""The HTML report: `video_data` writes each video's files, and `page` assembles report.html."""
