# CIFAR-10N as a user's files: data-dir holds train.csv (path, worst, clean), test.csv (path,
# clean) and the images. All else is the default for image files.
dataset: files
label-column: worst
true-label-column: clean
clients: 20
model: resnet18.a1_in1k
image-size: 64
