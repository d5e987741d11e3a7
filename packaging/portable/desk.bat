@echo off
title taiqu
if not exist "%~dp0python\python.exe" goto packed
"%~dp0python\python.exe" "%~dp0python\launch.py" desk %*
if errorlevel 1 pause
exit /b

:packed
echo 请先右键点击压缩包，选择“全部解压缩”，再从解压出的文件夹里启动。
echo Unzip the whole folder first.
pause
