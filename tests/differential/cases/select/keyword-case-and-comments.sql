select /* inline */ `id`, Upper(product) as `the product` -- to the end of the line
from orders where id <= 3;
