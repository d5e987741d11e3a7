@"%~dp0python\python.exe" "%~dp0python\launch.py" nightly %*
