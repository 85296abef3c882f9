profile: laptop
name: laptop
data: pandalm
