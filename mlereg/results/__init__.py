"""What a fit returns. Methods check their arguments, delegate and label."""
