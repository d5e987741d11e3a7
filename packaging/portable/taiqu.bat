@"%~dp0python\python.exe" -m taiqu %*
