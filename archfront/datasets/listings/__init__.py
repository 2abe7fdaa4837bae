"""From folders and tables of labels to the files of each class and split."""
